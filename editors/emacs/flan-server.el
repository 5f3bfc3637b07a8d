;;; flan-server.el --- Flan's language server, through Eglot  -*- lexical-binding: t; -*-

;;; Commentary:

;; Registers the server with Eglot, sends it `flan/' requests, and keeps what
;; it has said about the attached program.

;;; Code:

(require 'cl-lib)
(require 'eglot)
(require 'flan-syntax)
(require 'jsonrpc)
(require 'url-util)

(defcustom flan-binary-directory nil
  "The directory of the programs flan and flan-lsp.
If nil, they are looked for in the variable `exec-path' and in ~/.cargo/bin."
  :type '(choice (const nil) directory)
  :group 'flan)

(defclass flan-server (eglot-lsp-server)
  ((program :initform nil :accessor flan--program
            :documentation "The attached program, as (:pid PID :root FILE).")
   (state :initform nil :accessor flan--state
          :documentation "One of the symbols running, stopped and parked.")
   (stop :initform nil :accessor flan--stop
         :documentation "The parameters of flan/didStop, while stopped.")
   (last-save :initform nil :accessor flan--last-save
              :documentation "The parameters of the last flan/didReload.")
   (stale :initform nil :accessor flan--stale
          :documentation "The names of the functions whose old code can still run."))
  :documentation "A connection to flan-lsp.")

(defvar flan-notification-functions nil
  "Functions called with SERVER, METHOD and PARAMS for each flan/ notification.
They run in a process filter, so they must not prompt.")

(defvar-local flan--server nil
  "The server of a buffer that visits no file.")

(defvar flan--last-attached nil
  "The server that most recently attached to a program.")

(defun flan--binary (name)
  "Return the path of the program NAME, or say how to install it."
  (or (locate-file name
                   (if flan-binary-directory
                       (list flan-binary-directory)
                     (append exec-path '("~/.cargo/bin")))
                   nil #'file-executable-p)
      (user-error "Cannot find %s: run \"make install\" in a checkout of Flan, \
or set `flan-binary-directory'" name)))

(defun flan--contact (&rest _)
  "Return the class and command line of the server, for Eglot."
  (list 'flan-server (flan--binary "flan-lsp")))

(add-to-list 'eglot-server-programs '(flan-mode . flan--contact))

(cl-defmethod eglot-initialization-options ((_server flan-server))
  "Tell the server to leave the showing of its news to this client."
  '(:plugin t))

(defun flan--filter (filter process output)
  "Call FILTER with PROCESS and OUTPUT, and soon again if it exits early.
Emacs 28 throws out of the filter with the answer to a synchronous request,
and would leave unread a stop or a save's result that came along with it."
  (let (finished)
    (unwind-protect
        (progn (funcall filter process output) (setq finished t))
      (unless finished
        (run-at-time 0 nil (lambda ()
                             (when (process-live-p process)
                               (flan--filter filter process ""))))))))

(cl-defmethod initialize-instance :after ((server flan-server) &optional _slots)
  "Have SERVER read every message as soon as it comes."
  (add-function :around (process-filter (jsonrpc--process server)) #'flan--filter))

(defun flan--find-server ()
  "Return the live server for the current buffer, or nil."
  (cl-find-if (lambda (server)
                (and (cl-typep server 'flan-server) (jsonrpc-running-p server)))
              (if (eglot-managed-p)
                  (list (eglot-current-server))
                ;; A REPL outlives the server that it was opened on.
                (and flan--server (list flan--server flan--last-attached)))))

(defun flan--current-server ()
  "Return the live server for the current buffer."
  (or (flan--find-server)
      (user-error "%s" (substitute-command-keys
                        "No Flan server here; start one with \\[eglot]"))))

(defun flan--report-error (text)
  "Show TEXT, the reason that a request failed."
  (message "Flan: %s" (propertize text 'face 'error)))

(defun flan--request (method params &optional success failure)
  "Send the request METHOD with PARAMS, and return its id.
Call SUCCESS with its result, or else FAILURE with the reason, in the
current buffer if that is still live."
  (let* ((buffer (current-buffer))
         (call (lambda (function argument)
                 (when (buffer-live-p buffer)
                   (with-current-buffer buffer (funcall function argument))))))
    ;; Eglot sends edits only when Emacs is idle.
    (when (eglot-managed-p) (eglot--signal-textDocument/didChange))
    ;; The public function does not give the id, which cancelling needs.
    (car (jsonrpc--async-request-1
          (flan--current-server) method (or params (make-hash-table))
          :timeout nil
          :success-fn (lambda (result) (funcall call (or success #'ignore) result))
          :error-fn (lambda (error)
                      (funcall call (or failure #'flan--report-error)
                               (plist-get error :message)))))))

(defun flan--uri ()
  "Return the URI of the current buffer's file."
  (plist-get (eglot--TextDocumentIdentifier) :uri))

(defun flan--location-file (location)
  "Return the file of the LSP LOCATION."
  (let ((path (url-filename (url-generic-parse-url (plist-get location :uri)))))
    (decode-coding-string (url-unhex-string path) 'utf-8)))

(defun flan--decode-path (path)
  "Return PATH as text, if it came from a Flan server."
  (if (cl-typep (eglot-current-server) 'flan-server)
      (decode-coding-string path 'utf-8)
    path))

;; Emacs 30's Eglot leaves a path as bytes, and so finds no buffer for the
;; diagnostics of a file whose path has an accent.
(advice-add 'eglot-uri-to-path :filter-return #'flan--decode-path)

(defun flan--location-line (location)
  "Return the line of the LSP LOCATION, from 1."
  (1+ (plist-get (plist-get (plist-get location :range) :start) :line)))

(defun flan--visit (location)
  "Go to the LSP LOCATION in another window."
  (find-file-other-window (flan--location-file location))
  (goto-char (eglot--lsp-position-to-point (plist-get (plist-get location :range) :start)))
  (pulse-momentary-highlight-one-line (point)))

(defun flan--link (text location)
  "Return TEXT as a button that leads to LOCATION, or as it is if that is nil."
  (if location
      (make-text-button (copy-sequence text) nil
                        'action #'flan--visit 'button-data location 'follow-link t
                        'help-echo "mouse-2, RET: go to this line")
    text))

(defun flan--later (server function &rest args)
  "Call FUNCTION with ARGS and SERVER current, where it is safe to prompt."
  (run-at-time 0 nil (lambda ()
                       (with-temp-buffer
                         (setq flan--server server)
                         (with-local-quit (apply function args))))))

(defun flan--track (server method params)
  "Update what SERVER knows from the notification METHOD with PARAMS."
  (cl-flet ((enter (state &optional stop)
                   (setf (flan--state server) state (flan--stop server) stop))
            (update-stale ()
                          (setf (flan--stale server) (plist-get params :stale)))
            (same-program-p (other)
                            (eql (plist-get params :pid) (plist-get other :pid))))
    (pcase method
      ('flan/didAttach
       (setf flan--last-attached server (flan--program server) params)
       (unless (same-program-p (flan--last-save server))
         (setf (flan--last-save server) nil (flan--stale server) nil))
       (unless (same-program-p (flan--stop server)) (enter 'running)))
      ('flan/didReload
       (setf (flan--last-save server) params)
       ;; A pending save has not heard from the program.
       (unless (equal (plist-get params :status) "pending") (update-stale)))
      ('flan/didChangeStale (update-stale))
      ('flan/didStop (enter 'stopped params))
      ('flan/didResume (enter 'running) (update-stale))
      ('flan/didPark (enter 'parked))
      ((and (or 'flan/didDetach 'flan/didExit)
            (guard (same-program-p (flan--program server))))
       (setf (flan--program server) nil (flan--last-save server) nil (flan--stale server) nil)
       (enter nil)))))

(cl-defmethod eglot-handle-notification ((server flan-server) method &rest params)
  "Pass on METHOD with PARAMS from SERVER, if it is one of Flan's own."
  (if (not (string-prefix-p "flan/" (symbol-name method)))
      (cl-call-next-method)
    (flan--track server method params)
    (run-hook-with-args 'flan-notification-functions server method params)
    (force-mode-line-update t)))

(provide 'flan-server)
;;; flan-server.el ends here
