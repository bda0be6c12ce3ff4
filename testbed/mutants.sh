#!/usr/bin/env bash
# Runs cargo-mutants on `engine` and `status`. Arguments are passed on, such as
# `--shard 0/8 --sharding round-robin` for a sample, --iterate, or another --file.
# It works on a copy in which the simulator's tests are unit tests, so a mutant is one build.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "$root/target/mutants"
cd "$root/target/mutants"
rm -rf src docs examples migrations proptest-regressions tests
cp -r "$root"/{src,docs,examples,migrations,proptest-regressions,tests,Cargo.lock} .
rm -r src/bin
sed -e '/^\[\[bin\]\]/,/^\[lints\]/{/^\[lints\]/!d}' -e '/^members/d' -e 's/^autobenches/autotests = false\nautoexamples = false\n&/' \
  "$root/Cargo.toml" >Cargo.toml

simulated=(attempts backwards cloud deletion five_stories forged kit operations options recovery redaction refusals
  resync scopes second_operator waking)
{
  echo 'extern crate self as kube_rearm;'
  echo '#[path = "../tests/common/mod.rs"] mod common;'
  for name in "${simulated[@]}"; do
    file=tests/offline/$name.rs
    [[ -f $file ]] || file=tests/offline/$name/mod.rs
    echo "#[path = \"../$file\"] mod $name;"
  done
} >>src/lib.rs
sed -i 's/env!(.*)/""/' tests/common/plugin.rs
sed -i '1i #![allow(warnings)]' src/lib.rs

# The quick tests go first, and the first failure ends the run.
cat >first-failure <<'SH'
#!/usr/bin/env bash
"$@" engine:: status:: && RUSTC_BOOTSTRAP=1 "$@" -Zunstable-options --fail-fast --skip engine:: --skip store:: --skip kit::
SH
chmod +x first-failure
mkdir -p .cargo
printf "target.'cfg(unix)'.runner = '%s'\n" "$PWD/first-failure" >.cargo/config.toml

export INSTA_UPDATE=no PROPTEST_MAX_SHRINK_ITERS=0 PROPTEST_DISABLE_FAILURE_PERSISTENCE=1 RUST_BACKTRACE=0
unset CARGO_TARGET_DIR
# A mutant can loop while it allocates.
ulimit -d 6000000
cargo mutants --in-place --output "$root" --timeout 60 --features cli,testing --cargo-arg=--lib \
  --file 'src/engine/**' --file 'src/status/**' "$@"
