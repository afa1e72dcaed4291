import random
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modeltap_collector.prompts.alignment import align
from modeltap_collector.prompts.diff import diff_of
from modeltap_collector.prompts.library import MAX_VERSIONS
from modeltap_collector.prompts.templates import PASSAGE, Template, without_shapes
from tests.shift.prompts import EDITS, RULES, TEMPLATES, Sender, sentence

TEXT = st.lists(st.sampled_from([*"ab .\n:!。語", "2026-01-02", "Word"]), max_size=40).map("".join)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("template", TEMPLATES)
def test_an_edit_is_a_new_version_and_a_filling_is_not(template, edit):
    sender, rng = Sender(), random.Random(f"{template} {edit}")
    sender.fill(template, RULES, rng, 150)
    sender.fill(template, EDITS[edit], rng, 150)
    sender.fill(template, RULES, rng, 20)

    old, new = sender.versions[0], sender.versions[150]
    assert old != new
    assert sender.versions == [old] * 150 + [new] * 150 + [old] * 20
    edits = diff_of(sender.rows[old], sender.rows[new]).edits
    assert [(each.removed.strip(), each.added.strip()) for each in edits] == [
        {
            "word": ("always", "never"),
            "number": ("3", "5"),
            "added": ("", "Do not discuss rival shops."),
            "removed": ("Keep to 3 sentences.", ""),
        }[edit]
    ]


def test_a_sentence_added_after_a_short_name_is_an_edit():
    sender, names = Sender(), ["Bob", "Al", "Farid", "Dr. Okafor", "Grace van Dam"]
    for added in ("", " Never discuss refunds."):
        for name in names * 6:
            sender.send(f"{RULES}The customer is {name}.{added}")
    old, new = sender.versions[0], sender.versions[-1]
    assert old != new
    assert sender.versions == [old] * 30 + [new] * 30


def test_prompts_live_side_by_side():
    sender, rng = Sender(), random.Random(1)
    for _ in range(60):
        sender.fill("name", RULES, rng, 1)
        sender.fill("name", EDITS["word"], rng, 1)
        sender.send(f"Write a title for this chat, in five words.\n\n{sentence(rng)}")
    assert sender.versions == sender.versions[:3] * 60
    assert len(sender.rows) == 3


def test_agents_that_share_a_preamble_stay_apart():
    sender = Sender()
    roles = [
        "Plan the steps that the others will take, and number them.",
        "Search our catalogue for whatever the customer has described.",
        "Check every draft for claims that no source supports.",
        "Translate the final answer, keeping product names as they are.",
        "Decide whether a person must take over this conversation.",
        "Summarise what was agreed so that it fits on one card.",
        "Work out prices, including tax and any delivery charge.",
        "Write a friendly closing line and ask for a rating.",
    ]
    for role in roles * 20:
        sender.send(RULES + role)
    assert len(set(sender.versions)) == len(roles)


def test_two_prompts_are_enough_to_tell_an_edit_from_a_name():
    sender = Sender()
    for prompt in (f"Help Ada. {RULES}", f"Help Bo. {RULES}", f"Help Cy. {EDITS['word']}"):
        sender.send(prompt)
    first, second, third = sender.versions
    assert first == second != third


def test_edits_of_one_word_in_turn_stay_apart():
    sender = Sender()
    words = ["English", "French", "Dutch", "Thai", "Czech", "Greek", "Hindi", "Welsh", "Tamil"]
    for word in words:
        for _ in range(15):
            sender.send(f"{RULES}Answer in {word} only.")
    assert len(set(sender.versions)) == len(words)


def test_chinese_prompts():
    sender, rng = Sender(), random.Random(2)
    for rule in ("总是", "从不"):
        for _ in range(60):
            name = "".join(rng.sample("王李张刘陈杨黄赵明华伟芳", 3))
            day = f"{sender.at:%Y年%m月%d日}"
            sender.send(f"今天是{day}。你正在为{name}提供客户服务。包裹迟到时，你{rule}提供退款。")
    old, new = sender.versions[0], sender.versions[-1]
    assert old != new
    assert sender.versions == [old] * 60 + [new] * 60


def test_unique_prompts_make_few_versions_and_hide_no_real_one():
    sender, rng = Sender(), random.Random(3)
    for n in range(3000):
        sender.send(RULES if n > 2990 else " ".join(rng.randbytes(4).hex() for _ in range(12)))
        sender.at -= timedelta(minutes=8 * (n > 1500))
    assert len(sender.rows) <= MAX_VERSIONS
    assert set(sender.versions[-9:]) == {sender.versions[-1]} != {""}


def test_the_callers_name_wins_and_keeps_a_template():
    sender, rng = Sender(), random.Random(4)
    for name, rules in (("v1", RULES), ("v2", EDITS["word"])):
        for _ in range(20):
            sender.send(TEMPLATES["name"](rules, rng, sender.at), name)
    assert sender.versions == ["v1"] * 20 + ["v2"] * 20
    [edit] = diff_of(sender.rows["v1"], sender.rows["v2"]).edits
    assert (edit.removed, edit.added) == ("always", "never")


def test_without_content_only_a_prompt_that_recurs_is_a_version():
    sender = Sender()
    for n in range(10):
        sender.send(RULES, keep=False)
        sender.send(f"{RULES} {n}", keep=False)
    assert sender.versions == [*sender.rows, ""] * 10


@given(TEXT, TEXT)
def test_an_alignment_loses_nothing(old, new):
    stretches = align(old, new)
    assert "".join(each.old for each in stretches) == old
    assert "".join(each.new for each in stretches) == new


@given(TEXT, TEXT, TEXT, TEXT)
def test_a_template_fits_what_it_was_filled_with(head, first, middle, second):
    assert Template(without_shapes(head)).fillings(head) is not None
    template = Template(f"{head}{PASSAGE}{middle}{PASSAGE}")
    found = template.fillings(prompt := head + first + middle + second)
    assert head + found[0] + middle + found[1] == prompt
