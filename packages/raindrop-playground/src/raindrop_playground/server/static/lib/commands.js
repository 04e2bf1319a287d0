// Commands for the user to copy. Each names the store that this page reads, so that it works from any folder.
export const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export const command = (verb, { location: store }, rest) => `raindrop ${verb} --db ${quoted(store)} ${rest}`;
