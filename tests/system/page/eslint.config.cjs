const js = require("@eslint/js");
const globals = require("globals");

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["src/app/admin/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...markup.map((property) => ({ property, message: "Model names and labels come from clients; use textContent." })),
      ],
    },
  },
  // The tests run in Node and send functions to the browser.
  { files: ["tests/system/*/*.cjs"], languageOptions: { globals: { ...globals.node, document: "readonly" } } },
];
