// Drives Chromium for the page's tests. Each line of input is the body of an async function, and
// each line of output is its result as JSON.
const { chromium } = require("playwright-core");
const axe = require("axe-core");

(async () => {
  const browser = await chromium.launch({
    executablePath: process.argv[2],
    args: ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const page = await browser.newPage({ viewport: { width: 1100, height: 800 } });
  page.setDefaultTimeout(60000);
  const AsyncFunction = (async () => {}).constructor;
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const answer = await AsyncFunction("page", "axe", JSON.parse(line))(page, axe).then(
      (ok) => ({ ok }),
      (error) => ({ error: String(error) }),
    );
    console.log(JSON.stringify(answer));
  }
  await browser.close();
})();
