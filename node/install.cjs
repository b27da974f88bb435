// Builds node/upwell.node with CMake when the package is installed.
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const root = path.dirname(__dirname);
const build = path.join(root, "build", "npm");

function fail(message) {
  console.error(`upwell: ${message}`);
  process.exit(1);
}

function need(program, debianPackage) {
  if (spawnSync(program, ["--version"]).error) {
    fail(`${program} is missing. Install it with: apt-get install ${debianPackage}`);
  }
}

function cmake(...args) {
  if (spawnSync("cmake", args, { stdio: "inherit" }).status !== 0) fail("the build failed");
}

// npm prepares a git dependency in a clone that it then throws away, and installs it again.
if (!process.env._PACOTE_NO_PREPARE_ && !process.env.UPWELL_ADDON) {
  need("cmake", "cmake");
  need("ninja", "ninja-build");
  need("pkg-config", "pkgconf");
  if (!process.env.CC) need("cc", "gcc libc6-dev");
  const headers = require("node-api-headers").include_dir;
  const options = ["-DUPWELL_NODE=ON", "-DUPWELL_COMMAND=OFF", `-DNODE_API_INCLUDE_DIR=${headers}`];
  cmake("-S", root, "-B", build, "-GNinja", ...options);
  cmake("--build", build, "--target", "upwell_node", "-j", String(os.availableParallelism()));
  fs.copyFileSync(path.join(build, "node", "upwell.node"), path.join(__dirname, "upwell.node"));
  fs.rmSync(build, { recursive: true });
}
