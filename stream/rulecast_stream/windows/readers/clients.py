"""The client's address and network. A forwarded address is read only through trusted proxies."""

from functools import partial

import numpy as np

from rulecast_stream.columns.addresses import address_ranges
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import NUMBER, STRING, new_scratch
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.jit.simd import PADDING, Bytes
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import ABSENT, Layout
from rulecast_stream.windows.kernels import clients as kernels
from rulecast_stream.windows.readers.texts import redact
from rulecast_stream.windows.text_encoder import TextEncoder


class ClientReader:
    """The client is the rightmost hop that is not trusted, so a trusted proxy is never one.

    An address keeps its spelling, and loses its port and brackets.
    """

    def __init__(self, layout: Layout, secrets: Secrets) -> None:
        self._field = layout.field_of[dim.ADDRESS]
        forwarded = layout.field_of.get(dim.FORWARDED)
        self._fields = (
            layout.roles.client,
            forwarded if forwarded and forwarded not in secrets else None,
        )
        self._secrets = secrets
        ends = (end for pair in address_ranges(layout.trusted_proxies) for end in pair)
        halves = [divmod(end, 2**64) for end in ends]
        self._trusted = np.array(halves, np.uint64).reshape(-1, 4)
        self._addresses, self._networks = TextEncoder(), TextEncoder()
        self._names, self._headers = (TextEncoder([partial(redact, secrets)]) for _ in range(2))
        self.encoders = self._addresses, self._networks, self._names, self._headers

    def read(self, columns: Columns, wanted: Mask) -> dict[str, Indexes]:
        field, forwarded = self._field, self._fields[1]
        if field in self._secrets:
            # The archive has only the hash of the whole value, which tells no hop and no network.
            return {dim.ADDRESS: self._names.encode(columns, field, wanted)}
        places, hosts, networks = self._find(columns)
        is_address = wanted & (places >= kernels.PEER)
        is_name = wanted & (places == kernels.NAME)
        codes = {
            dim.ADDRESS: self._addresses.encode(hosts, field, is_address),
            dim.NETWORK: self._networks.encode(networks, field, is_address),
        }
        if is_name.any():
            codes[dim.ADDRESS][is_name] = self._names.encode(hosts, field, is_name)[is_name]
        is_cut = hosts.spans[0, :, 1] != columns.spans[columns.slots[field], :, 1]
        is_cut &= (hosts.kinds[0] == STRING) & (places != kernels.FORWARDED)
        codes[dim.PORT] = (is_cut & (codes[dim.ADDRESS] != ABSENT)).astype(np.int64)
        if forwarded:
            is_forwarded = is_address & (places == kernels.FORWARDED)
            codes[dim.FORWARDED] = self._headers.encode(columns, forwarded, is_forwarded)
        return codes

    def _find(self, columns: Columns) -> tuple[Bytes, Columns, Columns]:
        rows = columns.rows
        peer, forwarded = (columns.slots[f] if f else kernels.NO_SLOT for f in self._fields)
        hosts = Columns([self._field], rows, columns.text)
        room = bytearray(rows * kernels.MAX_NETWORK_BYTES + len(PADDING))
        networks, places = Columns([self._field], rows, room), np.empty(rows, np.uint8)
        kernels.find_clients(
            columns.cells,
            (peer, forwarded),
            self._trusted,
            new_scratch(),
            places,
            hosts.spans[0],
            networks.cells,
        )
        hosts.kinds[0] = STRING
        if peer != kernels.NO_SLOT and (is_number := columns.kinds[peer] == NUMBER).any():
            hosts.kinds[0, is_number], hosts.numbers[0] = NUMBER, columns.numbers[peer]
            places[is_number] = kernels.NAME
        return places, hosts, networks
