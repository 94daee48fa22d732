"""DuckDB, PostgreSQL and Spark, each on one core, over a table named `events`."""

import importlib
import json
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.export_targets import Unavailable
from benchmarks.export_targets.programs import find_tool

_POSTGRES_TYPES = {
    "bigint": pa.types.is_signed_integer,
    "numeric": lambda kind: pa.types.is_integer(kind) or pa.types.is_decimal(kind),
    "double precision": pa.types.is_float64,
    "real": pa.types.is_floating,
    "boolean": pa.types.is_boolean,
    "date": pa.types.is_date,
    "timestamptz": pa.types.is_timestamp,
    "bytea": pa.types.is_binary,
    "jsonb": pa.types.is_nested,
}
_EXPRESSIONS_PER_QUERY = 200


class Engine(NamedTuple):
    load: Callable[[Path], object]  # Makes a Parquet file the table.
    query: Callable[[str], list[Any]]
    cpu_seconds: Callable[[], float]  # Of the process that runs the queries.

    def verdicts(self, expressions: Sequence[str], order: str = "row_no") -> list[list[Any]]:
        """Each expression's value for each row."""
        found: list[list[Any]] = []
        for first in range(0, len(expressions), _EXPRESSIONS_PER_QUERY):
            chunk = expressions[first : first + _EXPRESSIONS_PER_QUERY]
            selected = ", ".join(f"{each} AS v{n}" for n, each in enumerate(chunk))
            rows = sorted(map(tuple, self.query(f"SELECT {order}, {selected} FROM events")))
            found += map(list, list(zip(*rows, strict=True))[1:])
        return found


def start_engine(dialect: str, *, for_timing: bool = False) -> AbstractContextManager[Engine]:
    if dialect == "spark":
        # Java's C2 compiler doubles the cost of a short session.
        return _spark("" if for_timing else "-XX:TieredStopAtLevel=1 -Xverify:none")
    return _duckdb() if dialect == "duckdb" else _postgres()


@contextmanager
def _duckdb() -> Iterator[Engine]:
    with _import_or_unavailable("duckdb").connect(config={"threads": 1}) as connection:
        yield Engine(
            lambda path: connection.read_parquet(str(path)).create_view("events"),
            lambda sql: connection.execute(sql).fetchall(),
            time.process_time,
        )


@contextmanager
def _spark(java_options: str) -> Iterator[Engine]:
    find_tool("java")
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.master": "local[1]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.extraJavaOptions": f"-XX:+UseSerialGC {java_options}",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.warehouse.dir": folder,
            "spark.log.level": "ERROR",
        }
        session = (
            _import_or_unavailable("pyspark.sql")
            .SparkSession.builder.config(map=settings)
            .getOrCreate()
        )
        try:
            yield Engine(
                lambda path: session.read.parquet(str(path)).createOrReplaceTempView("events"),
                lambda sql: session.sql(sql).collect(),
                lambda: _cpu_seconds(session._jvm.ProcessHandle.current().pid()),
            )
        finally:
            session.stop()


@contextmanager
def _postgres() -> Iterator[Engine]:
    """A server of our own, which listens only on a socket in its folder."""
    psycopg = _import_or_unavailable("psycopg")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = (debian[-1] if debian else Path(find_tool("initdb"))).parent
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str) -> None:
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "-E", "UTF8", "--locale=C")
        options = f"-c listen_addresses= -k {folder} -F -c max_parallel_workers_per_gather=0"
        run("pg_ctl", "--wait", "-o", options, "-l", f"{folder}/log", "start")
        try:
            with psycopg.connect(
                host=folder, user="test", dbname="postgres", autocommit=True
            ) as db:

                def query(sql: str) -> list[Any]:
                    cursor = db.execute(sql)
                    return cursor.fetchall() if cursor.description else []

                yield Engine(
                    lambda path: _copy_in(db, pq.read_table(path)),
                    query,
                    lambda: _cpu_seconds(db.info.backend_pid),
                )
        finally:
            run("pg_ctl", "--wait", "--mode=immediate", "stop")


def _copy_in(connection: Any, table: pa.Table) -> None:
    declared, columns = [], []
    for field, column in zip(table.schema, table.columns, strict=True):
        kind = next(
            (name for name, matches in _POSTGRES_TYPES.items() if matches(field.type)), "text"
        )
        declared.append('"{}" {}'.format(field.name.replace('"', '""'), kind))
        values = column.to_pylist(maps_as_pydicts="strict")
        if kind == "jsonb":
            values = [
                None if each is None else json.dumps(_quote_non_finite(each), default=str)
                for each in values
            ]
        columns.append(values)
    connection.execute(f"DROP TABLE IF EXISTS events; CREATE TABLE events ({', '.join(declared)})")
    with connection.cursor().copy("COPY events FROM STDIN") as copy:
        for row in zip(*columns, strict=True):
            copy.write_row(row)
    connection.execute("VACUUM ANALYZE events")


def _quote_non_finite(value: Any) -> Any:
    """NaN and the infinities as strings, which is how PostgreSQL writes them in JSON."""
    if isinstance(value, dict):
        return {key: _quote_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_quote_non_finite(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _cpu_seconds(process_id: int) -> float:
    user, system = Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _import_or_unavailable(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Unavailable(f"{name.partition('.')[0]} is not installed") from None
