import pytest

from tests.support.corpus import corpus
from tests.support.extra_exchanges import EXTRA_EXCHANGES


@pytest.fixture(params=["recorded", "made up"])
def exchanges(request):
    """The inference calls of each collection."""
    given = corpus() if request.param == "recorded" else EXTRA_EXCHANGES
    return [exchange for exchange in given if exchange.api != "other"]
