//! A real Chromium, which a test steers.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

pub struct Browser(Child);

impl Browser {
    pub fn new() -> Self {
        let mut command = Command::new("bash");
        command.args(["-c", r#"exec node tests/programs/browser.cjs "$(type -P "${CHROMIUM:-chromium}")""#]);
        command.env("NODE_PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/.testbed/browser/node_modules"));
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// The body of an async function of Playwright's `page`.
    #[track_caller]
    pub fn run(&mut self, code: &str) -> Value {
        writeln!(self.0.stdin.as_mut().unwrap(), "{}", json!(code)).unwrap();
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let mut answer: Value = line.parse().expect("the browser has ended: use `testbed/run test`");
        assert!(answer["error"].is_null(), "{code}: {}", answer["error"]);
        answer["ok"].take()
    }

    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let all = self.run(&format!("return (await page.locator({selector:?}).allInnerTexts()).join('\\n')"));
        all.as_str().unwrap().into()
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.run(&format!("return page.locator({selector:?}).count()")).as_u64().unwrap()
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) -> String {
        self.run(&format!("await page.goto({url:?})"));
        self.text("main")
    }

    /// The first link that has this text.
    #[track_caller]
    pub fn follow(&mut self, text: &str) -> String {
        self.run(&format!(
            "const from = page.url(); await page.locator('main a', {{hasText: {text:?}}}).first().click(); await page.waitForURL((url) => url.href != from)"
        ));
        self.text("main")
    }

    pub fn width(&mut self, width: u32) {
        self.run(&format!("await page.setViewportSize({{width: {width}, height: 800}})"));
    }

    pub fn screenshot(&mut self, name: &str) {
        let path = format!("{}/{name}.png", env!("CARGO_TARGET_TMPDIR"));
        self.run(&format!("await page.screenshot({{path: {path:?}, fullPage: true}})"));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}
