"""Reads row sketches straight from a recording's files, since no command shows them."""

import io
import struct

import torch

PROPERTY, VALUE, ROWS = 2, 32, 48


def varint(stream):
    number = shift = 0
    while True:
        byte = stream.read(1)[0]
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            return number


def text(stream):
    return stream.read(varint(stream))


def records(file, wanted):
    """The fields of each record of one type."""
    blocks = io.BytesIO(file.read_bytes()[16:])
    while (header := blocks.read(8)) and (payload := blocks.read(struct.unpack("<II", header)[0])):
        block = io.BytesIO(payload)
        while kind := block.read(1):
            fields = text(block)
            if kind[0] == wanted:
                yield io.BytesIO(fields)


def step_files(run):
    return sorted(run.glob("*/steps-*"))


def stored_rows(run):
    """A tensor of n by 16 for each record, in the order of their values. Each must be in its value's file."""
    found = []
    for file in step_files(run):
        values = {varint(fields) for fields in records(file, VALUE)}
        rows = [(varint(fields), text(fields)) for fields in records(file, ROWS)]
        assert values >= {value for value, _ in rows}
        found += rows
    found.sort(key=lambda row: (row[0], len(row[1])))
    return [torch.frombuffer(bytearray(sums), dtype=torch.float32).view(-1, 16) for _, sums in found]


def stored_property(run, key):
    pairs = [(text(fields), text(fields)) for fields in records(run / "rank-0/index.ops", PROPERTY)]
    return next((value.decode() for name, value in pairs if name.decode() == key), None)


def sketches_of(tensor):
    """As docs/digest.md defines them."""
    rows = tensor.detach().cpu().double().reshape(-1, tensor.shape[-1])
    groups = torch.nn.functional.pad(rows, (0, -rows.shape[1] % 16)).view(len(rows), -1, 16)
    keys = 2 * torch.arange(groups.shape[1]) + 1
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        keys = (keys ^ keys >> shift) * factor & 0xFFFFFFFF
    return (groups * (1 - 2 * (keys[:, None] >> torch.arange(16) & 1))).sum(1).float()
