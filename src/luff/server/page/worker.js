// The shared worker, which holds the hub for all tabs.

import { Hub } from "./hub.js";

const hub = new Hub();
self.onconnect = ({ ports }) => hub.join(ports[0]);
