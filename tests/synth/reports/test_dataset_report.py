"""report.html, in a real browser."""

import errno
import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from synth.datasets.folder import open_dataset, write_dataset
from synth.reports import dataset_report
from synth.reports.overlays import LAYERS

pytestmark = pytest.mark.usefixtures("reuse_workers")

HTML_INJECTION = "</title></text><img src=x onerror=alert(1)><script>alert(2)</script>&amp;"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def load_page(browser):
    """Open a page. Assert that it makes no other request and logs no error."""
    page, requested_urls, errors = browser.new_page(offline=True), [], []
    page.on("request", lambda request: request.url.startswith("data:") or requested_urls.append(request.url))
    page.on("console", lambda message: errors.append(message.text))

    def open_page(path):
        requested_urls.clear()
        page.goto(path.as_uri())
        assert (requested_urls, errors) == ([path.as_uri()], [])
        return page

    yield open_page
    page.close()


@pytest.fixture
def dataset_copy(rendered, tmp_path):
    return shutil.copytree(rendered, tmp_path / "copy")


def test_each_checkbox_toggles_its_overlay(load_page, rendered):
    page = load_page(rendered / "report.html")
    animal_count = sum(len(image.annotations) for image in open_dataset(rendered).images)
    expect(page.locator("#samples figure")).to_have_count(10)
    expect(page.locator("#samples .boxes path:visible")).to_have_count(animal_count)
    page.uncheck("#boxes")
    expect(page.locator("#defects")).to_have_count(0)  # geese have none
    for layer in (layer for layer in LAYERS if layer != "defects"):
        expect(page.locator(".layer:visible")).to_have_count(0)
        page.check(f"#{layer}")
        expect(page.locator(f".{layer}").first).to_be_visible()
        expect(page.locator(f".layer:visible:not(.{layer})")).to_have_count(0)
        page.uncheck(f"#{layer}")


def test_box_overlay_matches_the_annotation(load_page, rendered):
    page = load_page(rendered / "report.html")
    image = next(image for image in open_dataset(rendered).images if image.annotations)
    tile = page.locator("#samples figure", has_text=image.path.name)
    drawn_box = tile.locator(".boxes path").first.evaluate(
        "path => { const b = path.getBBox(); return [b.x, b.y, b.width, b.height] }"
    )
    assert drawn_box == pytest.approx(image.annotations[0].bbox, abs=0.1)


def test_enlarged_frame_stays_open_when_overlays_change(load_page, rendered):
    page = load_page(rendered / "report.html")
    image = page.locator(".tile image").first
    initial_width = image.bounding_box()["width"]
    page.locator(".tile > svg").first.click()
    page.check("#masks")
    assert image.bounding_box()["width"] > 2 * initial_width
    page.locator(".tile > svg").first.click()
    assert image.bounding_box()["width"] == initial_width


def test_report_shows_targets_corrections_worst_frames_and_timings(synth, load_page, tiny, tmp_path):
    settings = [
        *tiny,
        "light.intensity=[0.02, 0.03]",
        "coverage=[{name: any, when: {count: [0, 99]}, at_least: 0.5}]",
        "checks=[{name: too_dark, measure: intensity, at_least: 0.5,"
        " corrections: [{name: lamps_on, set: {light.intensity: [0.9, 1.1]}}]}]",
    ]
    result = synth(
        "render",
        "landes_dense",
        "--out",
        tmp_path,
        "--frames=2",
        "--workers=1",
        *(f"--set={setting}" for setting in settings),
    )
    assert result.status == 0
    page = load_page(tmp_path / "report.html")
    expect(page.locator("#targets td")).to_have_text(
        ["any", "frames with count 0 to 99", "100%", "50%", "", "met"]
    )
    expect(page.locator("#corrections td")).to_contain_text(["too_dark", "intensity", "2", "lamps_on"])
    expect(page.get_by_text("lamps_on: light.intensity 0.0")).to_have_count(2)
    expect(page.locator("#worst")).to_contain_text("Most occluded")
    expect(page.locator(".stages")).to_contain_text("render")


def test_report_escapes_html_in_names(synth, load_page, dataset_copy, tiny, tmp_path):
    names = (
        f"description={json.dumps(HTML_INJECTION)}",
        f"labels.classes={json.dumps({'goose': HTML_INJECTION})}",
    )
    settings = [f"--set={setting}" for setting in (*tiny, *names)]
    assert synth("render", "landes_dense", "--out", dataset_copy, "--frames=10", *settings).status == 0
    manifest = json.loads((dataset_copy / "manifest.json").read_text())
    (dataset_copy / "manifest.json").write_text(
        json.dumps(manifest | {"name": HTML_INJECTION})
    )  # not a valid file name
    assert synth("report", dataset_copy).status == 0

    page = load_page(dataset_copy / "report.html")
    assert page.title() == page.inner_text("h1") == page.text_content(".classes text") == HTML_INJECTION
    expect(page.locator(".figures")).to_contain_text(HTML_INJECTION)
    expect(page.locator("script, img")).to_have_count(0)


def test_drift_report_escapes_html_in_class_names(synth, load_page, rendered, dataset_copy, tmp_path):
    dataset, name = open_dataset(dataset_copy), f"!{HTML_INJECTION}"
    images = [
        replace(
            image, annotations=tuple(replace(annotation, category=name) for annotation in image.annotations)
        )
        for image in dataset.images
    ]
    write_dataset(dataset_copy, [replace(dataset.categories[0], name=name)], images)
    assert synth("report", dataset_copy, "--against", rendered, "--out", tmp_path / "drift.html").status == 1
    page = load_page(tmp_path / "drift.html")
    expect(page.locator("tr", has_text="drifted")).to_contain_text(name)
    expect(page.locator("script, img")).to_have_count(0)


def test_imported_dataset_report_shows_diagnostics(synth, load_page, rendered, tmp_path):
    source = shutil.copytree(rendered / "images/train", tmp_path / "source")
    shutil.copy(rendered / "annotations/instances_train.json", source)
    corrupt_image = next(source.glob("*.jpg"))
    corrupt_image.write_bytes(b"not an image")
    assert synth("import", source, "--out", tmp_path / "out").status == 0
    assert synth("verify", tmp_path / "out").status == 0
    assert synth("report", tmp_path / "out").status == 0
    page = load_page(tmp_path / "out/report.html")
    expect(page.locator("#import")).to_contain_text(corrupt_image.name)
    expect(page.locator("#samples figure")).to_have_count(5)
    expect(page.get_by_role("heading", name="Corrections")).to_have_count(0)


def test_corrupt_image_is_reported_and_others_are_shown(synth, load_page, dataset_copy):
    image = next(dataset_copy.glob("images/val/*.jpg"))
    image.write_bytes(image.read_bytes()[:100])
    assert synth("report", dataset_copy).status == 0
    page = load_page(dataset_copy / "report.html")
    expect(page.locator(".notice")).to_contain_text(image.name)
    expect(page.locator("#samples figure")).to_have_count(9)


def test_gallery_respects_the_size_limit(synth, dataset_copy, monkeypatch):
    page = dataset_copy / "report.html"
    monkeypatch.setattr(dataset_report, "MAX_GALLERY_BYTES", 0)
    synth("report", dataset_copy)
    base_size = page.stat().st_size
    monkeypatch.setattr(dataset_report, "MAX_GALLERY_BYTES", 60_000)
    synth("report", dataset_copy)
    assert base_size + 20_000 < page.stat().st_size < base_size + 70_000
    assert "omitted to limit the file size" in page.read_text()


def test_json_summary_matches_the_label_files(synth, dataset_copy):
    summary = json.loads(synth("report", dataset_copy, "--json").out)["summary"]
    counts = [len(path.read_text().splitlines()) for path in dataset_copy.glob("labels/*/*.txt")]
    assert (summary["frames"], summary["animals"]) == (10, sum(counts))
    assert summary["splits"] == {"train": 6, "val": 2, "test": 2}
    assert summary["of_frames"]["count"]["bins"] == {f"{count}.0": counts.count(count) for count in counts}
    assert summary["of_frames"]["count"]["highest"][0]["value"] == max(counts)
    assert sum(summary["of_animals"]["posture"]["names"].values()) == sum(counts)


def test_read_only_dataset_gives_json_and_suggests_out(synth, dataset_copy, monkeypatch):
    def raise_read_only(path, _):  # file permissions do not apply to root
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(type(dataset_copy), "write_bytes", raise_read_only)
    result = synth("report", dataset_copy, "--json")
    output = json.loads(result.out)
    assert (result.status, output["report"], output["summary"]["frames"]) == (0, None, 10)
    result = synth("report", dataset_copy)
    assert result.status == 1 and "read-only" in result.err and "--out" in result.err


def test_out_overwrites_only_an_earlier_report(synth, dataset_copy):
    before = (dataset_copy / "manifest.json").read_bytes()
    assert synth("report", dataset_copy, "--out", dataset_copy / "manifest.json").status == 2
    assert (dataset_copy / "manifest.json").read_bytes() == before
    assert synth("report", dataset_copy, "--out", dataset_copy / "report.html").status == 0
