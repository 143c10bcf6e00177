// Imports a trace into the Catapult viewer, whose page is the first argument, and prints its memory dump.
import fs from 'node:fs';
import {pathToFileURL} from 'node:url';
import {printFromPage} from './browser.mjs';

const [viewer, trace] = process.argv.slice(2);
const polyfill = fs.readFileSync('node_modules/webcomponents.js/webcomponents.min.js', 'utf8');
fs.writeFileSync('viewer.html', `<script>${polyfill}</script>${fs.readFileSync(viewer, 'utf8')}`);

await printFromPage(pathToFileURL('viewer.html').href, text => {
  const model = new tr.Model(), options = new tr.importer.ImportOptions();
  options.showImportWarnings = false;
  new tr.importer.Import(model, options).importTraces([text]);
  const dump = Object.values(model.processes)[0].memoryDumps[0], sizes = {};
  for (const pending = [...dump.memoryAllocatorDumps]; pending.length;) {
    const space = pending.pop();
    sizes[space.fullName] = space.numerics.size?.value ?? 0;
    pending.push(...space.children);
  }
  return {warnings: model.importWarnings, resident: dump.totals.residentBytes, sizes};
}, fs.readFileSync(trace, 'utf8'));
