// Runs a function in a page of headless Chromium, kept off the network, and prints its result.
import puppeteer from 'puppeteer-core';

export async function printFromPage(url, work, ...values) {
  const browser = await puppeteer.launch({
    executablePath: process.env.CHROMIUM,
    pipe: true,
    args: ['--no-sandbox', '--disable-gpu', '--host-resolver-rules=MAP * ~NOTFOUND'],
  });
  try {
    const page = await browser.newPage();
    await page.goto(url, {timeout: 120_000});
    console.log(JSON.stringify(await page.evaluate(work, ...values)));
  } finally {
    await browser.close();
  }
}
