// Signing in gives the browser a new CSRF token. A tab that was open before must send that one, not its own.
document.addEventListener("htmx:configRequest", ({ detail: { headers, parameters } }) => {
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  if (!token) return;
  headers["X-CSRFToken"] = token;
  delete parameters.csrfmiddlewaretoken;
});
