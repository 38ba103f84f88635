//! The HTML report, in a browser.

use serde_json::{Value, json};

use crate::Folder;
use crate::browser::Browser;
use crate::reports::AWKWARD_NAME;

/// It leaves out the last eight rows.
const BAD_EDGE: &str =
    "// [kernelmark]\n// pattern = 'matmul'\n// entry = 'f'\n// args = ['out', 'm', 'n']
void f(float *out, int m, int n) { for (int i = 0; i < m / 16 * 16 * n; i++) out[i] = 0; }";

/// A page with every section, from a real comparison and copies of its first result.
fn write_page(folder: &Folder) {
    std::fs::write(folder.path("tiny.json"), crate::models::TINY_LLAMA).unwrap();
    folder.stdout(
        "compare naive tuned --model tiny.json --prefill 4 --runs 8 --warmup 0 --json model.json",
    );
    folder.stdout(
        "compare naive tuned unfused matmul:size=32 --runs 16 --warmup 0 --json ranked.json",
    );
    std::fs::write(folder.path("edge.c"), BAD_EDGE).unwrap();
    folder.assert_exits("check edge.c matmul:m=40,n=48,k=3 --json edge.json", 3, "never written");
    folder.edit("model.json", "more.json", |record| {
        let template = record["results"][0].clone();
        let mut results = Vec::new();
        let mut add = |changes: Value| {
            let mut result = template.clone();
            result.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap());
            result["id"] = json!(format!("r{}", results.len() + 1));
            results.push(result);
        };
        for n in 1..=5000 {
            add(json!({"case": format!("gelu:n={n}"), "pattern": "gelu", "params": {"n": n}, "flops": n, "median_ns": n}));
        }
        for status in ["wrong", "skipped"] {
            add(json!({"kernel": AWKWARD_NAME, "status": status, "reason": AWKWARD_NAME, "median_ns": null, "samples_ns": []}));
        }
        let mut check = template["check"].clone();
        check["hazards"] = json!(["nan"]);
        add(json!({"case": "fragile", "check": check, "warnings": ["hazard `nan`: it loses a NaN in its input"]}));
        add(json!({"case": "wrapper", "kernel": "mine.py", "operations": ["aten.mm"], "interpreter_ns": 40}));
        add(json!({"case": "instant", "median_ns": 0, "samples_ns": [0], "flops": 0, "bytes": 0}));
        for (tile, stage) in [(8, "measured"), (16, "winner"), (32, "rejected")] {
            let settings = json!({"TILE": tile.to_string()});
            let mut changes = json!({"trial": {"file": "a.cu", "source": "", "settings": settings}});
            (changes["trial"]["is_default"], changes["trial"]["stage"]) = (json!(tile == 8), json!(stage));
            if stage == "rejected" {
                (changes["status"], changes["adapter"]) = (json!("crashed"), Value::Null);
                (changes["median_ns"], changes["samples_ns"]) = (Value::Null, json!([]));
            }
            add(changes);
        }
        for probe in [json!({"bytes": 16}), json!({"bytes": 4096})] {
            add(json!({"pattern": "transfer", "probe": probe}));
        }
        add(json!({"pattern": "dispatch_sync", "probe": {}}));
        (record["results"], record["comparisons"]) = (results.into(), json!([]));
        record["machines"][0]["cpu"] = json!(AWKWARD_NAME);
    });
    folder.stdout("report edge.json ranked.json model.json more.json --title </title><b>");
}

#[test]
fn the_page_opens_with_no_error_and_no_request() {
    let folder = Folder::new();
    let Some(mut browser) = Browser::start(&folder.path("profile")) else { return };
    write_page(&folder);
    browser.open(&folder.path("report.html"));
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('section')].map(it => it.id).join(' ')"),
        "answer problems hazards model comparisons rankings python tuning roofline throughput matrix overhead cases machines"
    );
    assert_eq!(
        browser.evaluate("[document.title, document.images.length]"),
        json!(["</title><b>", 0])
    );
    let searches = "[...document.querySelectorAll('#tuning .tally')].map(it => it.textContent)";
    assert_eq!(browser.evaluate(searches), json!(["3 configurations, 2 timed✕ 1 crashed"]));
    let dead_links =
        "[...document.querySelectorAll('[href^=\"#\"]')].map(it => it.getAttribute('href'))
        .filter(href => !document.getElementById(href.slice(1)))";
    assert_eq!(browser.evaluate(dead_links), json!([]));

    let shown = "[...document.querySelectorAll('.results tbody tr:not([hidden]) code')].map(it => it.textContent)";
    let choose = |words: &str, order: &str| {
        format!(
            "{{ const form = document.forms[0]; form.words.value = '{words}'; form.order.value = '{order}';
            form.dispatchEvent(new Event('input')); {shown} }}"
        )
    };
    assert_eq!(browser.evaluate(&format!("{shown}.length")), 50);
    assert_eq!(
        browser.evaluate(&choose("gelu n=500", "time")),
        json!(["gelu:n=5000", "gelu:n=500"])
    );
    let follow =
        "document.querySelector('#problems a').click(); document.querySelector('tr:target')";
    assert_eq!(browser.evaluate(&format!("{follow}.checkVisibility()")), true);

    let answers = "[...document.querySelectorAll('.answers article')].map(it => it.className)";
    assert_eq!(browser.evaluate(&format!("[{answers}.length, {answers}[0]]")), json!([3, "bad"]));
    browser.evaluate("document.querySelector('nav a:last-child').focus()");
    for key in ["Tab", "Enter"] {
        let code = if key == "Tab" { 9 } else { 13 };
        let press = json!({"type": "keyDown", "key": key, "windowsVirtualKeyCode": code});
        browser.call("Input.dispatchKeyEvent", press);
    }
    let reached = "document.querySelector('tr:target').textContent.includes('edge.c')";
    assert_eq!(browser.evaluate(reached), true, "the first answer leads to its row by keyboard");

    let mut backgrounds = Vec::new();
    for (width, scheme) in [(1280, "light"), (360, "dark")] {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", features);
        let overflow =
            "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(browser.evaluate(overflow), 0, "the page scrolls sideways at {width} pixels");
        let shaded = "{ const path = document.querySelector('.error-map path.all');
            const [part, whole] = [path, path.parentNode].map(it => it.getBoundingClientRect());
            const shares = [part.top - whole.top, part.height].map(it => it / whole.height);
            [whole.width > 200, ...[...shares, part.width / whole.width].map(it => Math.round(100 * it))] }";
        assert_eq!(browser.evaluate(shaded), json!([true, 80, 20, 100]), "at {width} pixels");
        backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(backgrounds[0], backgrounds[1]);

    let events =
        |method: &'static str| browser.events.iter().filter(move |event| event["method"] == method);
    for method in [
        "Log.entryAdded",
        "Runtime.exceptionThrown",
        "Runtime.consoleAPICalled",
        "Page.javascriptDialogOpening",
    ] {
        assert_eq!(events(method).next(), None);
    }
    let urls = events("Network.requestWillBeSent")
        .map(|event| event["params"]["request"]["url"].as_str().unwrap());
    let urls: Vec<&str> = urls.filter(|url| !url.starts_with("data:")).collect();
    assert!(matches!(urls[..], [page] if page.ends_with("/report.html")), "{urls:?}");
}
