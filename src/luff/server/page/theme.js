// It runs before anything is drawn, so that a dark page never flashes white.

document.documentElement.dataset.theme = localStorage.getItem("luff.theme") ?? "";
