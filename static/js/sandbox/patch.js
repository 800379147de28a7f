// Brings part of the page up to date in place, so that focus, scrolling and selected text stay as they are.

/** Nodes of the same identity are updated. Any other is replaced, so a button never comes to mean another job. */
function identity(node) {
  const job = node.nodeName === "TR" ? node.querySelector("[data-job]")?.dataset.job : "";
  return `${node.nodeName} ${node.id ?? ""} ${node.dataset?.id ?? job ?? ""}`;
}

/** For each wanted child, the present one that becomes it, if any. Present ones never change their order. */
function pairs(parent, wanted) {
  const present = [...parent.childNodes];
  const identities = present.map(identity);
  let from = 0;
  return [...wanted.childNodes].map((node) => {
    const found = identities.indexOf(identity(node), from);
    if (found >= 0) from = found + 1;
    return [present[found], node];
  });
}

function keeps(parent, wanted, kept) {
  const [present, node] = pairs(parent, wanted).find(([each]) => each?.contains(kept)) ?? [];
  return present === kept || Boolean(present && keeps(present, node, kept));
}

function update(parent, wanted) {
  const paired = pairs(parent, wanted);
  const kept = new Set(paired.map(([present]) => present));
  for (const child of [...parent.childNodes]) if (!kept.has(child)) child.remove();
  let next = parent.firstChild;
  for (const [present, node] of paired) {
    if (!present) {
      parent.insertBefore(node, next);
      continue;
    }
    next = present.nextSibling;
    if (node.nodeType !== Node.ELEMENT_NODE) {
      if (present.data !== node.data) present.data = node.data;
      continue;
    }
    for (const { name } of [...present.attributes]) if (!node.hasAttribute(name)) present.removeAttribute(name);
    for (const { name, value } of node.attributes) if (present.getAttribute(name) !== value) present.setAttribute(name, value);
    update(present, node);
  }
}

function parsed(html) {
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  // White space between rows would pair up out of turn, and push the rows themselves out.
  for (const list of content.querySelectorAll("tbody, ul, ol")) list.replaceChildren(...list.children);
  return content;
}

/** Unless the user `asked` for this, the part stands still while it is pressed, or would lose the keyboard's focus. */
export function patch(part, html, asked) {
  const [wanted, focused] = [parsed(html), part.querySelector(":focus-visible")];
  const losesFocus = focused && !keeps(part, wanted, focused);
  if (!asked && (losesFocus || part.matches(":active"))) return;
  update(part, wanted);
  if (losesFocus) Object.assign(part, { tabIndex: -1 }).focus({ preventScroll: true });
}
