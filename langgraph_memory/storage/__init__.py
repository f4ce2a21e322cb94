"""The ledger, the Chroma index and the job queue."""
