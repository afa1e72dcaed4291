"""Talks to a running collector, as a user's script would."""

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from modeltap.client import Client, CollectorError
from tests.support.waiting import eventually


def http(method, url, **options):
    """One request, with no retry, redirect or decompression."""
    options = {"retries": False, "timeout": 60, "decode_content": False} | options
    return urllib3.PoolManager().request(method, url, **options)


def answers(url):
    try:
        return http("GET", url, timeout=2).status == 200
    except urllib3.exceptions.HTTPError:
        return False


def metric_sum(url, name, /, **labels):
    """The sum of the samples with these labels, or None where there is none."""
    values = [
        sample.value
        for family in text_string_to_metric_families(http("GET", f"{url}/metrics").data.decode())
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None


class Console:
    console_url: str

    def get(self, path, **parameters):
        return Client(self.console_url).get(path, parameters)

    def post(self, path, value=None):
        return Client(self.console_url).post(path, value)

    def lookup(self, any_id):
        """Waits until the id is known."""

        def found():
            try:
                return self.get(f"/api/lookup/{any_id}")
            except CollectorError as error:
                raise AssertionError(str(error)) from None

        return eventually(found)

    def call_of(self, response):
        """The record of a reply that came through the proxy."""
        [call] = self.lookup(response.headers["x-modeltap-span-id"])["calls"]
        return call

    def metric(self, name, /, **labels):
        return metric_sum(self.console_url, f"modeltap_{name}", **labels)
