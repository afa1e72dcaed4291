"""The collector: stores records, derives signals from them and answers queries."""
