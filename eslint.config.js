import js from "@eslint/js";
import next from "@next/eslint-plugin-next";
import reactHooks from "eslint-plugin-react-hooks";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores([
    "target",
    ".tools",
    "**/dist",
    "**/.next",
    "**/next-env.d.ts",
    "clients/typescript/src/schema.ts",
  ]),
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "prefer-const": "error" } },
  { ignores: ["src/**"], languageOptions: { globals: globals.node } },
  { files: ["src/**/*.js", "tests/console/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-module-boundary-types": "error" },
  },
  {
    files: ["examples/nextjs-chat/**/*.{ts,tsx}"],
    extends: [next.configs["core-web-vitals"], reactHooks.configs.flat.recommended],
    settings: { next: { rootDir: "examples/nextjs-chat" } },
  },
);
