// Loads heap snapshots with DevTools' own loader. Prints the last one's nodes, its timeline,
// its allocation stacks, and what changed since the first.
import fs from 'node:fs';
import {parse} from 'heap-snapshot-toolkit';

const snapshots = [];
for (const file of process.argv.slice(2)) snapshots.push(await parse(fs.createReadStream(file, 'utf8')));
const snapshot = snapshots.at(-1);

const nodes = [];
for (let position = 0; position < snapshot.nodeCount; position++) {
  const node = snapshot.createNode(position * snapshot.nodeFieldCount);
  nodes.push({id: node.id(), name: node.name(), size: node.selfSize(), retained: node.retainedSize()});
}
const changes = {};
if (snapshots.length > 1) {
  const before = snapshots[0].aggregatesForDiff('[]');
  for (const change of Object.values(snapshot.calculateSnapshotDiff('before', before))) {
    changes[change.name] = [change.addedCount, change.removedCount];
  }
}
const traces = snapshot.profile.snapshot.trace_function_count ? snapshot.allocationTracesTops() : [];
console.log(JSON.stringify({nodes, timeline: snapshot.getSamples(), traces, changes}));
