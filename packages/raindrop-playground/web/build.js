// Bundles the page's third-party code, with its licences. The page's own modules are served as they are written.
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = "../src/raindrop_playground/server/static/vendor";

const { metafile } = await build({
  entryPoints: ["vendor/preact.js", "vendor/codemirror.js"],
  outdir,
  bundle: true,
  minify: true,
  format: "esm",
  metafile: true,
  banner: { js: "// Built by web/build.js. Licences are in LICENSES.txt." },
});

const folders = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  return `${name} ${version} (${license})\n\n${readFileSync(`${folder}/LICENSE`, "utf8").trim()}\n`;
});
writeFileSync(`${outdir}/LICENSES.txt`, notices.join(`\n${"-".repeat(80)}\n\n`));
