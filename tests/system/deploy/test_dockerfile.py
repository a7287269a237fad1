"""What can be said of the image without building it. tests/system/cluster builds it."""

import shutil

from support import ROOT, run


def test_cargo_accepts_the_manifest_without_the_files_that_the_image_leaves_out(tmp_path):
    """A bench or test that the manifest names with no `path` has to exist."""
    for name in ("Cargo.toml", "Cargo.lock"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.rs").write_text("fn main() {}")
    run("cargo", "fetch", "--locked", "--manifest-path", tmp_path / "Cargo.toml")
