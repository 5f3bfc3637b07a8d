#!/usr/bin/env bash
# Usage: editors/emacs/test.sh
# Compiles, lints and tests the mode. FLAN_BIN is the folder with flan and flan-lsp, by default target/debug.
# EMACS names another Emacs than Debian's.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(cd "$here/../.." && pwd)
FLAN_BIN=$(realpath -m "${FLAN_BIN:-$root/target/debug}")
export FLAN_BIN LC_ALL=C.UTF-8
cd "$here"

if [[ -z ${EMACS:-} ]]; then
    # Asking for emacs-nox would remove a graphical Emacs.
    [[ -x /usr/bin/emacs ]] || "$root/scripts/need" emacs-nox
    "$root/scripts/need" elpa-eglot
fi

# Debian's Eglot is found only through the package system.
batch() { "${EMACS:-/usr/bin/emacs}" --batch -f package-initialize -L . -L test "$@"; }

trap 'rm -f ./*.elc test/*.elc' EXIT
batch --eval '(setq byte-compile-error-on-warn t)' -f batch-byte-compile ./*.el test/*.el

# Checkdoc only prints its complaints.
checkdoc='(mapc (function checkdoc-file) (file-expand-wildcards "*.el"))'
complaints=$(batch --eval "$checkdoc" 2>&1 | grep -v '^Loading ' || true)
if [[ -n $complaints ]]; then
    echo "$complaints" >&2
    exit 1
fi

batch -l flan-live-tests -f ert-run-tests-batch-and-exit
