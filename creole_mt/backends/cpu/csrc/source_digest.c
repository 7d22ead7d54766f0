/* setup.py passes a hash of this folder's files. builds.py looks for it, and never calls a stale build. */
#define QUOTED(text) #text
#define EXPANDED(macro) QUOTED(macro)

const char source_digest[] = EXPANDED(SOURCE_DIGEST);
