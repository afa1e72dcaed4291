import os

import pytest

from tests.support.product import clean_environment


@pytest.fixture(autouse=True)
def _own_folder_and_no_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in os.environ.keys() - clean_environment().keys():
        monkeypatch.delenv(name)
