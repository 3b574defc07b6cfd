/* A plugin's private library. Tests rewrite the digit in its file, to get another build. */
int helper_version(void);

int helper_version(void) {
    static const volatile char stamp[] = "<helper version 0>";
    return stamp[sizeof stamp - 3] - '0';
}
