"""Immutable artifacts in Parquet and safetensors, queried through DuckDB."""

from lmlang.store.artifact import Artifact, Artifacts
from lmlang.store.draft import Draft
from lmlang.store.store import Store

__all__ = ["Artifact", "Artifacts", "Draft", "Store"]
