"""Datasets: JSONL files of cases, which a team reads, edits and commits."""

from modeltap_evals.datasets.dataset import Dataset, open_dataset

__all__ = ["Dataset", "open_dataset"]
