# Each target installs the Debian packages that it needs.
TOOLCHAIN = llvm-19-dev gcc libc6-dev
RAYLIB = libx11-dev libxcursor-dev libxi-dev libxinerama-dev libxrandr-dev
DISPLAY_SERVER = xvfb xdotool libgl1 libgl1-mesa-dri
TEST_TOOLS = gdb nodejs clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32 libasound2 $(RAYLIB) $(DISPLAY_SERVER)
RECORDING = ffmpeg fonts-dejavu-core vim xterm
PEERS = llvm-19 clang-19 libclang-rt-19-dev libomp-19-dev clangd-19 tcc sbcl libcjson-dev time

.PHONY: build demo test test-install lint bench recording install dist toolchain

build: toolchain
	cargo build --release --locked -p flan -p flan-harness

demo: build
	target/release/flan-demo

test: toolchain
	scripts/need $(TEST_TOOLS)
	cargo test --locked --workspace
	editors/emacs/test.sh
	editors/vscode/test.sh
	scripts/test-installed "$$(scripts/dist target/debug)"

# Apart from `make test`, since it builds everything again.
test-install: toolchain
	scripts/test-installed --cargo

lint: toolchain
	scripts/need shellcheck
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck .ci/run scripts/* editors/*/*.sh

# `make bench ONLY="saves kernels"` runs some of the tables.
bench: build
	scripts/need $(PEERS)
	target/release/flan-bench $(ONLY)

recording: build
	scripts/need $(RAYLIB) $(DISPLAY_SERVER) $(RECORDING)
	scripts/record target/release/flan docs/live-edit.gif

install: toolchain
	scripts/need $(RAYLIB)
	cargo install --locked --path crates/cli --target-dir target

dist: build
	scripts/dist target/release

toolchain:
	@scripts/need $(TOOLCHAIN)
