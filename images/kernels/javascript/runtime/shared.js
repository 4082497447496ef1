// The places in the memory that main.js and orders.js share.
"use strict";

/** The serial number of the last cell that has finished. */
exports.FINISHED = 0;
/** How many results the guest has. */
exports.SHOWN = 1;
