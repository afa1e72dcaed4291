"""A model as judge: of live traffic, of replays, and itself measured against people's labels."""

from modeltap_evals.judge.criteria import Criteria
from modeltap_evals.judge.judge import Judge, Judgement
from modeltap_evals.judge.model import Answer, FakeModel, JudgeError, JudgeModel, Question, Usage

__all__ = [
    "Answer",
    "Criteria",
    "FakeModel",
    "Judge",
    "JudgeError",
    "JudgeModel",
    "Judgement",
    "Question",
    "Usage",
]
