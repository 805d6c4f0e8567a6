// Undoes src/report/html/packing.h.

function unpack(table, texts) {
  const columns = table.columns.map((name) => ({ key: name.replace("@", ""), isText: name[0] === "@" }));
  return table.rows.map((row) => {
    if (row === null) return null;
    const record = {};
    columns.forEach(({ key, isText }, i) => (record[key] = isText ? texts[row[i]] : (row[i] ?? null)));
    return record;
  });
}

function frameOf(row) {
  return row && { location: row[0], function: row[1], source: row[2], owner: row[3] };
}

// One process's data, with its tables as records.
class Process {
  constructor(data) {
    this.data = data;
    this.frames = data.frames.map(frameOf);
    this.tensors = this.records(data.tensors);
    this.ops = this.records(data.ops.list);
    this.opsById = new Map(this.ops.map((op) => [op.id, op]));
  }

  records(table) {
    return unpack(table, this.data.texts);
  }

  // Innermost first.
  stack(number) {
    const frames = [];
    for (let at = number; at !== 0; at = this.data.stacks[at][0]) frames.push(this.frames[this.data.stacks[at][1]]);
    return frames;
  }

  ports(list) {
    return list.map(([slot, tensor]) => ({ slot: this.data.texts[slot], ...this.tensors[tensor] }));
  }

  location(frame) {
    return this.frames[frame]?.location ?? "";
  }

  fileAndLine(frame) {
    return this.location(frame).split("/").at(-1);
  }
}
