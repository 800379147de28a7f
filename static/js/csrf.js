// Signing in replaces the CSRF token, so a page that was open before holds a stale one. The cookie has the current one.
const csrfToken = () => document.cookie.match(/(?:^|; )queuelab_csrf=(\w+)/)?.[1] ?? "";

(() => {
  const FIELD = "csrfmiddlewaretoken";
  const renew = (fields) => fields.has(FIELD) && fields.set(FIELD, csrfToken());

  document.addEventListener("formdata", ({ formData }) => renew(formData));
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    detail.headers["X-CSRFToken"] = csrfToken();
    renew(detail.formData);
  });
})();
