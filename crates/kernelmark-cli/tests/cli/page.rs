//! The HTML report, in a browser.

use serde_json::{Value, json};

use crate::Folder;
use crate::browser::Browser;
use crate::reports::AWKWARD_NAME;

/// A page with every section, from a real comparison and copies of its first result.
fn write_page(folder: &Folder) {
    std::fs::write(folder.path("tiny.json"), crate::models::TINY_LLAMA).unwrap();
    folder.stdout(
        "compare naive tuned --model tiny.json --prefill 4 --runs 8 --warmup 0 --json model.json",
    );
    folder.edit("model.json", "more.json", |record| {
        let template = record["results"][0].clone();
        let mut results = Vec::new();
        let mut add = |changes: Value| {
            let mut result = template.clone();
            result.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap());
            result["id"] = json!(format!("r{}", results.len() + 1));
            results.push(result);
        };
        for n in 1..=2000 {
            add(json!({"case": format!("gelu:n={n}"), "pattern": "gelu", "params": {"n": n}, "flops": n, "median_ns": n}));
        }
        for status in ["wrong", "skipped"] {
            add(json!({"kernel": AWKWARD_NAME, "status": status, "reason": AWKWARD_NAME, "median_ns": null, "samples_ns": []}));
        }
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
    folder.stdout("report model.json more.json --title </title><b>");
}

#[test]
fn the_page_opens_with_no_error_and_no_request() {
    let folder = Folder::new();
    let Some(mut browser) = Browser::start(&folder.path("profile")) else { return };
    write_page(&folder);
    browser.open(&folder.path("report.html"));
    assert_eq!(
        browser.evaluate("[...document.querySelectorAll('section')].map(it => it.id).join(' ')"),
        "problems model comparisons tuning roofline throughput matrix overhead cases machines"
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
        browser.evaluate(&choose("gelu n=200", "time")),
        json!(["gelu:n=2000", "gelu:n=200"])
    );
    let follow =
        "document.querySelector('#problems a').click(); document.querySelector('tr:target')";
    assert_eq!(browser.evaluate(&format!("{follow}.checkVisibility()")), true);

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
