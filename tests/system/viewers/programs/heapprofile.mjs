// Reads a sampling heap profile with the model of the DevTools that Chromium ships, and prints its calls.
import fs from 'node:fs';
import {printFromPage} from './browser.mjs';

await printFromPage('devtools://devtools/bundled/js_app.html', async text => {
  const {HeapProfileView} = await import('./panels/profiler/profiler.js');
  const model = new HeapProfileView.SamplingHeapProfileModel(JSON.parse(text));
  const calls = [];
  for (const pending = [...model.root.children]; pending.length;) {
    const call = pending.pop();
    calls.push({function: call.functionName, file: call.url, line: call.lineNumber + 1, self: call.self});
    pending.push(...call.children);
  }
  return {total: model.total, calls};
}, fs.readFileSync(process.argv[2], 'utf8'));
