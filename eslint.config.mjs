// For all JavaScript and TypeScript in the checkout. The linters are among the SDK's packages.

import { createRequire } from "node:module";

const require = createRequire(new URL("sdk/typescript/", import.meta.url));
const { defineConfig } = require("eslint/config");
const globals = require("globals");

const IN_BROWSERS = ["service/front/view/**", "guest/templates/browser/**"];

export default defineConfig(
  require("@eslint/js").configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "max-len": ["error", 100] } },
  { files: IN_BROWSERS, languageOptions: { globals: globals.browser } },
  { ignores: IN_BROWSERS, languageOptions: { globals: globals.node } },
  {
    files: ["**/*.ts", "**/*.mts"],
    extends: [require("typescript-eslint").configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
