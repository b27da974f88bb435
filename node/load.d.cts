export interface Reply {
  /** Set on failure, when `text` is the message. */
  code?: string;
  text: string;
  ipc?: Uint8Array;
  handle?: object;
}

export declare const addon: {
  version: string;
  call(
    operation: string,
    target: object | undefined,
    encodedArguments: Uint8Array,
    progress?: BigUint64Array,
    log?: (line: string) => void,
  ): Promise<Reply>;
};
