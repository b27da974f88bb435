// Loads the addon for both the ESM and the CommonJS build.
const path = require("node:path");

const file = process.env.UPWELL_ADDON || path.join(__dirname, "upwell.node");
try {
  exports.addon = require(path.resolve(file));
} catch (cause) {
  throw new Error(
    `upwell: cannot load ${file}. Build it with: npm rebuild upwell\n${cause.message}`,
    { cause },
  );
}
