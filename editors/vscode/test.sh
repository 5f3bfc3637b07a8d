#!/usr/bin/env bash
# Usage: editors/vscode/test.sh
# Lints, packages and tests the extension. FLAN_BIN is the folder with flan and flan-lsp, by default target/debug.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
FLAN_BIN=$(realpath -m "${FLAN_BIN:-$root/target/debug}")
cd "$here"

"$root/scripts/need" chromium procps

CHROMIUM=$(command -v chromium)
export FLAN_BIN CHROMIUM

rm -rf out
./with-tools.sh npm run --silent check
./with-tools.sh npm run --silent package
./with-tools.sh node --test --test-concurrency=1 --test-reporter=spec out/test/*.test.js out/test/*.e2e.js
