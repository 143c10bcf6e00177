// Prints the retained size of each node of a heap snapshot, as memlab works it out.
import memlab from '@memlab/core';

memlab.config.muteConsole = true;
const heap = await memlab.utils.getSnapshotFromFile(process.argv[2], {buildNodeIdIndex: true});
memlab.analysis.preparePathFinder(heap);
const retained = [];
heap.nodes.forEach(node => { retained.push(node.retainedSize); });
console.log(JSON.stringify(retained));
