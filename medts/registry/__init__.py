"""Versioned releases, stored in git tags and DVC's storage, and audits of their lineage."""
