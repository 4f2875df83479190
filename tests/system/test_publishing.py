import pystac
import yaml

from helpers import build


def test_build_can_export_each_site_and_writes_a_card(stocked, tmp_path):
    build(stocked, tmp_path, stocked.places[:1], profile={"credit": "# By\n<img src=x> [me](x) *Catalyst*"})
    card = tmp_path / "out/README.md"
    card.write_text(card.read_text() + "My own notes")
    build(stocked, tmp_path, stocked.places[:2], format="geotiff")
    assert len(list(pystac.Catalog.from_file(tmp_path / "out/geotiff/catalog.json").get_items(recursive=True))) == 24
    text = card.read_text()
    assert "\n- \\# By &lt;img src=x&gt; \\[me\\](x) \\*Catalyst\\*\n" in text
    assert yaml.safe_load(text.split("---")[1])["task_categories"] == ["image-to-image"]
    assert all(
        part in text
        for part in (
            "modified Copernicus Sentinel data 2023",
            "Catalyst",
            "Sites     2",
            'masker = "scl"',
            "My own notes",
        )
    )
    assert str(tmp_path) not in text
