// Loads a trace into Perfetto's WebAssembly engine, and prints the one text value that a query selects.
// Arguments: the folder of Perfetto's web build, the trace, the query.
import fs from 'node:fs';
import vm from 'node:vm';

const [folder, trace, query] = process.argv.slice(2);
// TraceProcessorRpc's methods, and the fields that hold their arguments
const APPEND = [1, 101], FINALIZE = [2], QUERY = [3, 103];

class LocalRequest {
  open(method, name) { this.response = fs.readFileSync(`${folder}/${name}`); }
  send() {}
}
const worker = {
  location: {href: 'file:///'}, WorkerGlobalScope: {}, XMLHttpRequest: LocalRequest,
  console: {...console, log: console.error}, performance, TextDecoder, URL, crypto, setTimeout, Uint8Array,
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(`${folder}/engine_bundle.js`, 'utf8'), worker);
// With files read in line, the engine starts up within the promises that are already pending.
await new Promise(resolve => setTimeout(resolve));

const replies = [];
const port = {postMessage: bytes => replies.push(Buffer.from(bytes))};
worker.onmessage({data: port});

const varint = number => number < 128 ? [number] : [number % 128 + 128, ...varint(number >>> 7)];
const field = (number, body) => Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(body.length)]), body]);
let sequence = 0;
function call([method, argumentField], argument) {
  const parts = [Buffer.from([8, sequence++, 16, method]), ...(argument ? [field(argumentField, argument)] : [])];
  port.onmessage({data: new Uint8Array(field(1, Buffer.concat(parts)))});
}

call(APPEND, fs.readFileSync(trace));
call(FINALIZE);
// Marks that the query's own text lacks find the value in the reply without decoding it.
call(QUERY, field(1, Buffer.from(`select char(171) || (${query}) || char(187)`)));
const reply = Buffer.concat(replies).toString();
const value = /«([^«]*?)»/.exec(reply);
if (!value) throw new Error(reply);
console.log(value[1]);
