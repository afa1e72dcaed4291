from modeltap_evals.copies import find_copies


def test_runs_are_found_up_to_the_repositorys_root(tmp_path, monkeypatch):
    root = tmp_path / "repository"
    inside = [root / "app/tests", root / "app", root]
    for place in (*inside, tmp_path):
        run = place / "modeltap-runs/one"
        run.mkdir(parents=True)
        (run / "fingerprint.json").write_text('{"dataset": {"name": "golden"}}')
        (run / "results.jsonl").write_text('{"case":"erased"}\n')
    (root / ".git").mkdir()
    monkeypatch.chdir(inside[0])

    found = find_copies(lambda span_id: span_id == "erased", lambda app, name: False)

    assert [run.path for run in found.runs] == [f"{'../' * n}modeltap-runs/one" for n in range(3)]
