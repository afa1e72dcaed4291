"""Why a store may take nothing new, and what to do about it."""

PAUSES = {
    "disk": "The store's disk is low: free space or set retention. It resumes by itself.",
    "restore": "The store is being filled: wait for `modeltap restore` or `modeltap move`, "
    "or run it again if it was interrupted.",
    "move": "The store has moved: set store.url and restart, or run `modeltap move --cancel`.",
}


def pause_notice(reason: str) -> str:
    return f"Nothing new is stored. {PAUSES[reason]}"
