"""Read-only SQL over the store."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from importlib import resources
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from lmlang.errors import LmlangError
from lmlang.store.artifact import Artifact
from lmlang.store.store import Store
from lmlang.store.tables import CATALOGUE, TABLES

# DuckDB gets the tables from Arrow and may touch no file itself. Its read-only mode and its
# lists of allowed folders all still let COPY overwrite an artifact.
_SEALED: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_access": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "lock_configuration": True,
}


def bundled_query(name: str) -> str:
    return (resources.files("lmlang.queries") / f"{name}.sql").read_text(encoding="utf-8")


def query(store: Store, text: str, only: Sequence[Artifact] | None = None) -> pa.Table:
    """Runs a query over the whole store, or over `only` some of its artifacts."""
    artifacts = store.artifacts() if only is None else only
    with duckdb.connect(":memory:", config=_SEALED) as connection:
        files: dict[str, list[str]] = {name: [] for name in TABLES}
        for artifact in artifacts:
            for name in files.keys() & artifact.tables:
                files[name].append(f"{artifact.path}/{name}.parquet")
        for name, schema in TABLES.items():
            connection.register(name, ds.dataset(files[name], schema=schema, format="parquet"))
        for name, rows in catalogue(store, artifacts).items():
            connection.register(name, rows)
        try:
            statements = connection.extract_statements(text)
            if not statements or statements[-1].type.name not in ("SELECT", "EXPLAIN"):
                raise LmlangError("sql answers queries and changes nothing; try: from artifacts")
            return connection.sql(text).to_arrow_table()
        except duckdb.PermissionException as error:
            raise LmlangError(
                "sql reads the store's tables and touches no file; "
                "redirect --format csv to save a result"
            ) from error
        except duckdb.Error as error:
            cause = re.split(r"\n+LINE \d+:", str(error))[0]
            raise LmlangError(" ".join(cause.split())) from error


def catalogue(store: Store, artifacts: Sequence[Artifact]) -> dict[str, pa.Table]:
    records = store.names.records()
    newest = {record["artifact"]: record for record in records}
    rows: dict[str, list[dict[str, Any]]] = {
        "artifacts": [
            {
                **newest.get(artifact.id, {}),
                "id": artifact.id,
                "kind": artifact.kind,
                "created": datetime.fromisoformat(artifact.created or ""),
                "params": json.dumps(artifact.params, ensure_ascii=False),
                "facts": json.dumps(artifact.facts, ensure_ascii=False),
                "bytes": artifact.bytes,
            }
            for artifact in artifacts
        ],
        "lineage": [
            {"artifact": artifact.id, "input": id_}
            for artifact in artifacts
            for id_ in artifact.inputs.values()
        ],
        "names": records,
    }
    return {name: pa.Table.from_pylist(rows[name], schema) for name, schema in CATALOGUE.items()}
