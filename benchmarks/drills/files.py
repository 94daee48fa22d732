"""A drill's folder: its log, a Parquet copy for marking, and the truth."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.drills.shapes import Shapes, address_text, user_name
from benchmarks.drills.sites import Drill
from benchmarks.drills.traffic import DAY, HOUR, Traffic

_CHUNK_ROWS = 1_000_000


def write_drill(drill: Drill, folder: Path, seed: int) -> None:
    # Drills with one shape of log and one seed would otherwise share their visitors.
    site = drill.make([seed, zlib.crc32(drill.make.__name__.removesuffix("_unset").encode())])
    folder.mkdir(parents=True, exist_ok=True)
    order = np.argsort(site.events.time.to_numpy(), kind="stable")
    writer = None
    for first in range(0, len(order), _CHUNK_ROWS):
        table = _to_table(drill, site, order[first : first + _CHUNK_ROWS])
        writer = writer or pq.ParquetWriter(folder / "events.parquet", table.schema)
        writer.write_table(table, row_group_size=_CHUNK_ROWS // 4)
    writer.close()
    _convert(folder / "events.parquet", folder / drill.file)
    np.save(folder / "planted.npy", site.events.planted.to_numpy()[order])
    (folder / "rulecast.toml").write_text(drill.settings)
    (folder / "truth.json").write_text(json.dumps(_truth(site, order), indent=1))


def _to_table(drill: Drill, site: Traffic, rows: np.ndarray) -> pa.Table:
    return pa.table(drill.shape(Shapes(site.events.iloc[rows], list(site.routes.values()))))


def _convert(parquet: Path, file: Path) -> None:
    if file.suffix == ".csv":
        pyarrow.csv.write_csv(pq.read_table(parquet), file)
    elif file.suffix == ".jsonl":
        rows = pq.read_table(parquet).to_pylist()
        present = ({key: value for key, value in row.items() if value is not None} for row in rows)
        file.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in present))


def _truth(site: Traffic, order: np.ndarray) -> dict:
    times, incidents = site.events.time.to_numpy()[order], []
    for number, planted in enumerate(site.planted):
        events = site.events[site.events.planted == number]
        span = np.searchsorted(times, [planted.start - HOUR, planted.end + 0.001])
        incidents.append(
            asdict(planted)
            | {"rows": span.tolist(), "events": len(events)}
            | {"addresses": [address_text(number) for number in events.client.unique().tolist()]}
            | {"account": user_name(int(events.account.iloc[0])) if len(events) else None}
        )
    innocent = [address_text(number) for number in site.innocent]
    return {"days": site.seconds / DAY, "innocent": innocent, "planted": incidents}
