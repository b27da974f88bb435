// Compiles src/ twice. apache-arrow has separate classes for ESM and CommonJS, and a program
// must get tables of the kind that it imports itself.
const fs = require("node:fs");
const path = require("node:path");
const ts = require("typescript");

const { config } = ts.readConfigFile(path.join(__dirname, "tsconfig.json"), ts.sys.readFile);
const { options, fileNames } = ts.parseJsonConfigFileContent(config, ts.sys, __dirname);
const builds = [
  ["cjs", "commonjs", ts.ModuleKind.CommonJS],
  ["esm", "module", ts.ModuleKind.ES2022],
];

for (const [folder, type, module] of builds) {
  const outDir = path.join(__dirname, folder);
  fs.rmSync(outDir, { recursive: true, force: true });
  // `npm run lint` checks the types.
  const moduleResolution = ts.ModuleResolutionKind.Node10;
  const changes = { outDir, module, moduleResolution, noCheck: true };
  if (ts.createProgram(fileNames, { ...options, ...changes }).emit().emitSkipped) process.exit(1);
  fs.writeFileSync(path.join(outDir, "package.json"), `{ "type": "${type}" }\n`);
}
