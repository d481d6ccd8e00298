// What the two script tags of index.html define.
/// <reference path="node_modules/uplot/dist/uPlot.d.ts" />

declare const dagre: typeof import("@dagrejs/dagre");
