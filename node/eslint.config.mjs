import js from "@eslint/js";
import typescript from "typescript-eslint";

const globals = ["Buffer", "console", "process", "setInterval", "clearInterval"];
globals.push("AbortController", "AbortSignal");

export default typescript.config(
  { ignores: ["node/cjs", "node/esm"] },
  js.configs.recommended,
  { files: ["**/*.ts", "**/*.?ts"], extends: typescript.configs.recommended },
  {
    languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) },
    rules: { eqeqeq: ["error", "smart"], "max-len": ["error", 100], "prefer-const": "error" },
  },
  { files: ["**/*.cjs"], languageOptions: { globals: { __dirname: "readonly" } } },
);
