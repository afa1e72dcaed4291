"""What making a dataset needs of the store. The files themselves live with the team's code."""

from modeltap_collector.collector import Collector
from modeltap_collector.datasets import candidates, marks, transcripts


def install(collector: Collector) -> None:
    @collector.api.post("/api/datasets/candidates")
    def draw(wanted: candidates.Draw) -> candidates.Candidates:
        """List the conversations that match, in a seeded random order unless sorted."""
        collector.deriver.catch_up()
        return candidates.draw(collector.store, collector.catalog, wanted)

    @collector.api.post("/api/datasets/transcripts")
    def read(wanted: transcripts.Anchors) -> transcripts.Transcripts:
        """The conversations that some calls belong to, with each piece of content once."""
        return transcripts.read(collector.store, collector.catalog, wanted.span_ids)

    marks.install(collector)
